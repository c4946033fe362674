// Package mirror moves and checks content by digest, between stores.
//
// [Copy] resolves images and copies them from a [Source] to a [Destination]. It changes nothing that a
// cluster already pulls: existing tags move only in [Result.Commit]. [Resolve] pins images without
// copying, and [Verify] checks that a store holds them whole. The stores are in the subpackages.
//
// What goes wrong with an image is a [payload.Problem] in the result, and stops no other image. The
// functions return an error only when their context ends or their options are not valid.
package mirror
