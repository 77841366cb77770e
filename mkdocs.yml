site_name: fewdim
site_description: Find the few directions that an output depends on, and a predictor on them.

theme:
  name: readthedocs
  highlightjs: false # it would load a script from another site

nav:
  - Home: index.md
  - Start:
      - tutorial.md
      - command-line.md
  - Run a simulator:
      - study.md
      - spaces.md
      - simulators.md
      - clusters.md
  - Find a design:
      - trade-offs.md
      - robust-design.md
      - cheap-runs.md
      - suggest.md
      - optuna.md
  - Fit a model:
      - fit.md
      - tables.md
      - guide.md
      - curves.md
      - statistics.md
      - learning.md
      - scale.md
  - Judge the risk:
      - diagnostics.md
      - uncertainty.md
      - questions.md
      - dependent-inputs.md
  - Hand it over:
      - report.md
      - export.md
      - model-files.md
  - Study the method:
      - method.md
      - optimiser.md
      - poster.md
      - torch.md
      - benchmarks.md
  - Look something up:
      - api.md
      - architecture.md

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

exclude_docs: _build/
hooks:
  - docs/_build/hooks.py
watch:
  - README.md
  - src

markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/_build/docstrings.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
