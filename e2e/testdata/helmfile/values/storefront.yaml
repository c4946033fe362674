image:
  tag: lost
metrics:
  enabled: true
  image:
    tag: lost
