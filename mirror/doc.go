// Package mirror moves and checks content by digest, between stores.
package mirror
