pools:
  default: 4
  shop_database: 2 # the source allows two readers at a time
