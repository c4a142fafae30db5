terraform import joiner_capacity_buffer.web production/shop/web
