"""Restore two aliases that Python 3.12 removed and that the setup script of PyRadiomics 3.0.1 uses.

This directory is on PYTHONPATH only while PyRadiomics is being built. Its own code is not changed.
"""

import configparser

configparser.SafeConfigParser = configparser.ConfigParser
configparser.ConfigParser.readfp = configparser.ConfigParser.read_file
