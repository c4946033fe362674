// Package media reads and writes air-gap media: a directory that holds one release's content, its lock
// and its sources, as an OCI image layout or as numbered volumes.
//
// To pack, call [Create], copy images to the [Writer] with [mirror.Copy], and call [Writer.Commit].
// On the far side, [Open] returns a [mirror.Source] to copy from, to check with [Media.Verify], or to
// serve with [Media.Handler]. A delta leaves out what a [Base] has, and is imported through [Media.Locate].
//
// Media is untrusted input: no path or link in it leads outside its directory, and all content is
// hashed as it is read. docs/media-format.md specifies the files.
package media
