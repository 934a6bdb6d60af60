teams:
  ops: {}
