"""Category encoding, imputation, ComBat harmonisation and z-score scaling."""
