terraform import joiner_crds.this production
