cmake_minimum_required(VERSION 3.20.6...3.28 FATAL_ERROR)

project(PancreasRadiomics)

# The three URLs are filled in when the repository is published: see docs/slicer-scripting.md.
set(EXTENSION_HOMEPAGE "")
set(EXTENSION_ICONURL "")
set(EXTENSION_SCREENSHOTURLS "")
set(EXTENSION_CONTRIBUTORS "PancreasRadiomics contributors")
set(EXTENSION_DESCRIPTION "Pancreas CT radiomics: features of the gland and its lesions, their stability, and classifiers, for one patient or a cohort. For research use only.")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# The library and the resources are installed next to the module. The macro preserves paths relative to its
# caller, so it is also called from here. It only copies and byte-compiles, and creates no second module.
file(GLOB_RECURSE library_scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  PancreasRadiomicsLib/*.py)
file(GLOB_RECURSE library_resources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  PancreasRadiomicsLib/* Resources/*)
list(FILTER library_resources EXCLUDE REGEX "\\.py$|/__pycache__/|/\\.")
slicerMacroBuildScriptedModule(
  NAME PancreasRadiomicsLib
  SCRIPTS ${library_scripts}
  RESOURCES ${library_resources} pyproject.toml LICENSE
  )

add_subdirectory(PancreasRadiomics)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
