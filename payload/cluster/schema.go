package cluster

import (
	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/cluster/internal/schema"
)

// Schemas know how an API server treats the fields of each kind. The zero value knows the built-in kinds.
// It is not safe for concurrent use.
type Schemas struct {
	custom map[[2]string]*payload.Schema
}

// Learn takes a kind from o, if that is a CustomResourceDefinition.
func (s *Schemas) Learn(o payload.Object) {
	if !isDefinition(o) {
		return
	}
	if s.custom == nil {
		s.custom = map[[2]string]*payload.Schema{}
	}
	for apiVersion, kind := range schema.Defined(o.JSON) {
		s.custom[[2]string{apiVersion, kind.Name}] = kind.Schema
	}
}

func isDefinition(o payload.Object) bool {
	return o.Kind == "CustomResourceDefinition" && o.Group() == "apiextensions.k8s.io"
}

// Of returns the schema of o's kind, which must not be changed. For an unknown kind it describes the metadata alone.
func (s *Schemas) Of(o payload.Object) *payload.Schema {
	if custom := s.custom[[2]string{o.APIVersion, o.Kind}]; custom != nil {
		return custom
	}
	return schema.BuiltIn(o.APIVersion, o.Kind)
}

// Definition returns the name of the CustomResourceDefinition of o's kind, in the form that [Client.Get] takes.
// It reports false for a kind that is built in or not served.
func (c *Client) Definition(o payload.Object) (payload.Object, bool) {
	r, served := c.resourceOf(o)
	return payload.Object{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: r.name()}, served && !schema.IsBuiltIn(r.Group())
}
