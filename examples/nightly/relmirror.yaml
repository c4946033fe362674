# yaml-language-server: $schema=../../docs/relmirror.schema.json
formatVersion: 1
to: mirror.example/nightly
name: shop
sources: [../release]
float: [latest]
