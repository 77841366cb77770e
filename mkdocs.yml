site_name: fewdim
site_description: Find the few directions that an output depends on, and a predictor on them.

theme:
  name: readthedocs
  highlightjs: false # it would load a script from another site

nav:
  - Home: index.md
  - Fit a table:
      - tutorial.md
      - when-to-use.md
      - command-line.md
      - tables.md
      - guide.md
      - curves.md
      - diagnostics.md
      - statistics.md
      - report.md
      - model-files.md
      - scale.md
  - Run a study:
      - study.md
      - trade-offs.md
      - robust-design.md
      - spaces.md
      - simulators.md
      - clusters.md
      - optuna.md
      - optimiser.md
      - learning.md
      - suggest.md
  - Ask about uncertainty:
      - uncertainty.md
      - questions.md
      - dependent-inputs.md
  - Study the method:
      - method.md
      - poster.md
      - torch.md
      - benchmarks.md
  - Reference:
      - api.md
      - limits.md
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
