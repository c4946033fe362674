resources: [../base]
images:
- {name: web, newName: quay.io/acme/web, newTag: "2.1"}
