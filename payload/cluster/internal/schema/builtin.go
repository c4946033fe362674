// Package schema describes kinds for the comparison of manifests with live objects: the built-in ones from
// their Go types, and custom ones from their definitions.
package schema

import (
	"encoding/base64"
	"reflect"
	"strings"
	"sync"
	"time"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kinds "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/relmirror/relmirror/payload"
)

var registry = sync.OnceValue(func() *runtime.Scheme {
	s := runtime.NewScheme()
	// Registering the generated types of a new scheme cannot fail.
	_, _ = scheme.AddToScheme(s), apiextensions.AddToScheme(s)
	return s
})

// IsBuiltIn reports whether Kubernetes itself defines an API group.
func IsBuiltIn(group string) bool { return registry().IsGroupRegistered(group) }

// described holds the schema of each structure, also while it is being made, since some contain themselves.
var described = struct {
	sync.Mutex
	fields map[reflect.Type]map[string]*payload.Schema
}{fields: map[reflect.Type]map[string]*payload.Schema{}}

// apiService is what matters of the one built-in kind whose Go type is in a module of its own.
type apiService struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Service *apiextensions.ServiceReference `json:"service"`
		Group   string                          `json:"group"`
		SkipTLS bool                            `json:"insecureSkipTLSVerify"`
		CA      []byte                          `json:"caBundle"`
	} `json:"spec"`
}

// BuiltIn returns a kind's schema. For an unknown kind that has the metadata alone.
func BuiltIn(apiVersion, kind string) *payload.Schema {
	described.Lock()
	defer described.Unlock()
	t, known := registry().AllKnownTypes()[kinds.FromAPIVersionAndKind(apiVersion, kind)]
	switch {
	case known:
	case kind == "APIService" && strings.HasPrefix(apiVersion, "apiregistration.k8s.io/"):
		t = reflect.TypeFor[apiService]()
	default:
		t = reflect.TypeFor[metav1.PartialObjectMetadata]()
	}
	return describe(t)
}

func describe(t reflect.Type) *payload.Schema {
	if t.Kind() == reflect.Pointer {
		return keepsZero(describe(t.Elem()))
	}
	s := &payload.Schema{DropsZero: true}
	switch t {
	case reflect.TypeFor[resource.Quantity]():
		return &payload.Schema{Canonical: quantity}
	case reflect.TypeFor[metav1.Duration]():
		s.Canonical = duration
	case reflect.TypeFor[metav1.Time](), reflect.TypeFor[metav1.MicroTime]():
		s.Canonical = timestamp
	case reflect.TypeFor[[]byte]():
		s.Canonical = binary
	case reflect.TypeFor[intstr.IntOrString]():
	case reflect.TypeFor[runtime.RawExtension](), reflect.TypeFor[apiextensions.JSON]():
		return &payload.Schema{}
	case reflect.TypeFor[apiextensions.JSONSchemaPropsOrArray](), reflect.TypeFor[apiextensions.JSONSchemaPropsOrBool]():
		return describe(reflect.TypeFor[*apiextensions.JSONSchemaProps]())
	default:
		switch t.Kind() {
		case reflect.Struct:
			s.Fields = fieldsOf(t)
		case reflect.Slice, reflect.Map:
			s.Items = keepsZero(describe(t.Elem()))
		}
	}
	return s
}

// keepsZero marks a value that is there even when it is zero: an element, or what a pointer points to.
func keepsZero(s *payload.Schema) *payload.Schema {
	s.DropsZero = false
	return s
}

func fieldsOf(t reflect.Type) map[string]*payload.Schema {
	if fields, ok := described.fields[t]; ok {
		return fields
	}
	fields := map[string]*payload.Schema{}
	described.fields[t] = fields
	addFields(fields, t)
	return fields
}

func addFields(fields map[string]*payload.Schema, t reflect.Type) {
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" && f.Type.Kind() == reflect.Struct {
			addFields(fields, f.Type)
			continue
		}
		s := describe(f.Type)
		s.Unordered = strings.Contains(f.Tag.Get("patchStrategy"), "merge")
		if key := f.Tag.Get("patchMergeKey"); key != "" {
			s.MergeKeys = []string{key}
		}
		addServerRules(s, t.Name(), name)
		fields[name] = s
	}
}

// The functions that give one spelling to equal values return what they cannot parse as it is.

func quantity(s string) string {
	// Parsing takes time and memory in step with an exponent's value.
	if i := strings.IndexAny(s, "eE"); i >= 0 && len(s)-i > len("e+99") {
		return s
	}
	q, err := resource.ParseQuantity(strings.TrimSpace(s))
	if err != nil {
		return s
	}
	// The server keeps no finer resources.
	q.RoundUp(resource.Milli)
	digits := q.AsDec().String()
	if strings.Contains(digits, ".") {
		digits = strings.TrimSuffix(strings.TrimRight(digits, "0"), ".")
	}
	return digits
}

func duration(s string) string {
	if d, err := time.ParseDuration(s); err == nil {
		return d.String()
	}
	return s
}

func timestamp(s string) string {
	if t, err := time.Parse(time.RFC3339, s); err == nil {
		return t.UTC().Format(time.RFC3339)
	}
	return s
}

func binary(s string) string {
	if data, err := base64.StdEncoding.DecodeString(s); err == nil {
		return base64.StdEncoding.EncodeToString(data)
	}
	return s
}
