package payload

// A Rule tells the scanner what one field of one kind of object holds.
type Rule struct {
	Kind string `json:"kind,omitempty"`
	Path string `json:"path"`
}
