# These releases show the form. Take the real ranges from each release's notes.
karpenter:
  - version: 1.17.0 # Stands for the later patches of 1.17 too.
    oldest_kubernetes: "1.32"
    newest_kubernetes: "1.38"
joiner:
  - version: 0.2.9
    oldest_kubernetes: "1.30"
    newest_kubernetes: "1.38"
    crds: 0.2.0 # The oldest release whose CRDs it works with. Defaults to its own.
