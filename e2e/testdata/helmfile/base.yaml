repositories:
  - name: vendor
    url: https://charts.vendor.example/stable # the vendor
releases:
  - name: cache
    chart: oci://registry.vendor.example/helm/cache
    version: 1.4.0
