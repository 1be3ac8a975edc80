site_name: expfam
site_description: Exponential-family algebra on JAX
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: google
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            filters: ["!^_"]
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Guide: index.md
  - Data: data.md
  - Catalogue: catalogue.md
  - Defining a family: families.md
  - Priors: priors.md
  - Gaussians: gaussians.md
  - Regression: regression.md
  - Decisions: decisions.md
  - Mixtures: mixtures.md
  - Hierarchies: hierarchies.md
  - Plots, storage and other libraries: ecosystem.md
  - Accuracy: accuracy.md
  - Performance: performance.md
  - The sweep: sweep.md
  - Architecture: architecture.md
  - API reference: reference.md
