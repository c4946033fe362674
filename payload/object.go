package payload

import "strings"

// An Object is one Kubernetes object, from a file or from a cluster.
type Object struct {
	APIVersion, Kind, Namespace, Name string
	// File and Line are where it starts, as in an [Origin].
	File string
	Line int
	// JSON is the whole object.
	JSON []byte
}

// Group returns the API group, which is empty for the core kinds.
func (o Object) Group() string {
	return o.APIVersion[:max(strings.IndexByte(o.APIVersion, '/'), 0)]
}

// IsSecret reports whether o is a Secret.
func (o Object) IsSecret() bool { return o.Kind == "Secret" && o.Group() == "" }

// String gives "Kind namespace/name", as [Origin.Object] has it.
func (o Object) String() string { return strings.TrimSpace(o.Kind + " " + join(o.Namespace, o.Name)) }

// Origin returns the object's place.
func (o Object) Origin() Origin { return Origin{File: o.File, Line: o.Line, Object: o.String()} }

// A Schema says how the API server treats one value of an object. A nil Schema is a value that it stores as given.
type Schema struct {
	// Fields describe a structure, and Items the elements of a list or the values of a map.
	Fields map[string]*Schema
	Items  *Schema
	// Unordered is set for a list that is merged: by MergeKeys, or by value if it has none.
	Unordered bool
	MergeKeys []string
	// DropsZero is set where the zero value is not told apart from no value.
	DropsZero bool
	// Defaults are what the server may put in an unset field, as JSON. Assigned is set if that can be anything.
	Defaults []string
	Assigned bool
	// DefaultFor, if set, picks among Defaults by the text of the field DefaultBy, which is beside this one.
	DefaultBy  string
	DefaultFor func(string) string
	// Alias is a field beside this one that the server keeps equal to it.
	Alias string
	// Canonical, if set, gives one spelling to equal values, such as the quantities 1000m and 1.
	Canonical func(string) string
}

// A Survey is what some objects say about images.
type Survey struct {
	// Objects and Pods count what was read. Pods are among the objects.
	Objects, Pods int
	Uses          []Use
	// Redirects are the entries of the mirror sets among the objects.
	Redirects []Redirect
}

// A Use is one place where an object names an image.
type Use struct {
	Image Ref `json:"-"`
	Origin
	// Peers names the other pods that have the same owner, template and status.
	Peers []string `json:"peers,omitempty"`
	// Owners are the object's owner, that one's owner and so on, each as "Kind namespace/name".
	Owners []string `json:"owners,omitempty"`
	// Container, ImageID and Waiting come from a pod's status. Waiting is the reason why the container does not run.
	Container string `json:"container,omitempty"`
	ImageID   string `json:"imageID,omitempty"`
	Waiting   string `json:"waiting,omitempty"`
}

// PullFails reports whether the kubelet says that it cannot get the image.
func (u Use) PullFails() bool {
	switch u.Waiting {
	case "ImagePullBackOff", "ErrImagePull", "ErrImageNeverPull", "RegistryUnavailable", "SignatureValidationFailed":
		return true
	}
	return false
}

// A Redirect is one entry of an ImageDigestMirrorSet, an ImageTagMirrorSet or an ImageContentSourcePolicy.
type Redirect struct {
	// Source is "host[/path]" or "*.domain". Each of Mirrors replaces it in a name.
	Source  string
	Mirrors []string
	// ByTag is set if it serves pulls by tag. Otherwise it serves pulls by digest.
	ByTag bool
	// Object is the mirror set, as "Kind name".
	Object string
}
