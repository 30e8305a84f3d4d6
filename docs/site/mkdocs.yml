# `make docs` builds the site. MkDocs wants this file outside the folder of pages, or below it.
site_name: jelm
site_description: Extreme Learning Machines in JAX that choose their own size
docs_dir: ..
site_dir: ../../build/site
exclude_docs: /site/
use_directory_urls: false  # so that the site opens from disk

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../..]
          options:
            # Names load lazily, and the estimators' signatures are put together on import.
            force_inspection: true
            extensions: [short_types.py]
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            docstring_section_style: list
            heading_level: 2
            members: false
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Research:
      - functions.md
      - methods.md
      - rule-elm.md
      - pool-elm.md
      - extending.md
      - devices.md
  - Tutorials:
      - tutorials/sweep.md
      - tutorials/tuning.md
      - tutorials/differential-equation.md
      - tutorials/deep-rvfl.md
      - tutorials/own-readout.md
      - tutorials/drift.md
      - tutorials/inputs.md
      - tutorials/stochastic-configuration.md
      - tutorials/expectile.md
      - tutorials/rules.md
  - Tables:
      - estimators.md
      - uncertainty.md
      - losses.md
      - forecasting.md
      - explaining.md
      - exporting.md
      - command-line.md
      - files.md
      - recipes.md
      - model-file.md
  - Evidence:
      - results.md
      - studies.md
  - Reference:
      - reference/fitting.md
      - reference/methods.md
      - reference/parts.md
      - reference/estimators.md
  - architecture.md
