terraform import joiner_node_role.this production/KarpenterNodeRole-production

# With existing_role_arn, the id ends in that ARN.
terraform import joiner_node_role.windows production/arn:aws:iam::111122223333:role/windows-nodes
