package shape

import (
	"regexp"
	"strings"
)

var (
	machineImageID = regexp.MustCompile(`^(` + strings.Join([]string{
		`ami-[0-9a-f]+`,     // AWS
		`m-[0-9a-z]{16,}`,   // Alibaba Cloud
		`img-[0-9a-z]{8}`,   // Tencent Cloud
		`(private/)?\d{6,}`, // DigitalOcean, Hetzner and Linode
		`(r\d{3}-)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`, // IBM Cloud, OpenStack and others that use a UUID
		`(rhcos|scos|fedora-coreos)-\d[\w-]*-gcp-[\w-]+`,      // CoreOS on Google Cloud
	}, "|") + `)$`)
	googleImagePath = regexp.MustCompile(`^(([a-z]+\.googleapis\.com/(compute/\w+/)?)?projects/[^/]+/)?global/images/(family/)?[^/]+$`)
)

// IsMachineImage reports whether the name is a cloud's for a virtual machine's disk. Azure's and Oracle's
// are not listed, since they look like no image to begin with.
func (w RawRef) IsMachineImage() bool {
	if w.Versioned() {
		return false
	}
	// The digit tells an ID from a word, as in "img-uploader".
	return googleImagePath.MatchString(w.Name) || (machineImageID.MatchString(w.Name) && strings.ContainsAny(w.Name, "0123456789"))
}
