greeting: hello
image: {registry: quay.io, repository: shop/web, tag: "", digest: ""}
workerImage: quay.io/shop/worker:1
migrate: {image: ghcr.io/shop/migrate:3}
store: {enabled: true}
