terraform import joiner_node_pool.web production/web
