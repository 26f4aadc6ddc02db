# `make site` builds the manual. The same pages are read on GitHub: see docs/site_hooks.py.
site_name: unseen
site_description: Image models that work at sites they have never seen
site_dir: build/site
use_directory_urls: false  # so that the pages also open from a folder

theme:
  name: material
  font: false  # fetch nothing from other hosts
  features:
    - navigation.footer
    - navigation.tabs
    - search.highlight
    - toc.integrate  # which leaves room for 100 columns of output
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

hooks:
  - docs/site_hooks.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false  # read the source, and never import it
            docstring_style: google
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      # GitHub's anchors
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

exclude_docs: |
  *.py
  __pycache__/

# choosing.md lists every method.
not_in_nav: |
  methods/*

nav:
  - Start:
      - Overview: index.md
      - Installing: install.md
      - Tutorial: tutorial.md
      - Guide: guide.md
  - Build a model:
      - Your data: data.md
      - Image files: images.md
      - Labels, grades, numbers and patients: targets.md
      - Large images: views.md
      - Presets and methods: choosing.md
      - Backbones: backbones.md
      - Reading the report: report.md
      - Heatmaps and features: explaining.md
      - Speed and caches: performance.md
      - Long runs and clusters: clusters.md
  - Use it at a site:
      - Taking a model to a new site: new-site.md
      - Predicting and scoring: deploying.md
      - When to trust an answer: limits.md
      - Adapting: adapting.md
      - Serving: serving.md
      - Exporting to ONNX: exporting.md
  - Research:
      - Results: results.md
      - POEM and DIR on real shifts: reproduction.md
      - POEM: methods/poem.md
      - DIR-GAN: methods/dir-gan.md
      - The papers' analyses: analysis.md
      - Benchmarks: benchmarks.md
      - The protocol: protocol.md
      - Moving from DomainBed: domainbed.md
      - Writing a method: writing-a-method.md
  - Reference:
      - Commands and settings: reference.md
      - Python: python.md
      - Python API: api.md
      - Architecture: architecture.md
