image: quay.io/vendor/cache:7.2
size: 1Gi
