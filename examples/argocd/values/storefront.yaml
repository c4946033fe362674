metrics:
  enabled: true
