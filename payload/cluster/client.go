package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/relmirror/relmirror/payload"
)

// Place is the file in the origins of a live cluster's objects. A problem with one resource is at "cluster/RESOURCE".
const Place = "cluster"

// requestTimeout is a little longer than an API server's own for a list.
const requestTimeout = 90 * time.Second

// Options choose a cluster as kubectl's flags of the same names do.
type Options struct {
	// Kubeconfig defaults to $KUBECONFIG, then ~/.kube/config, then the service account of the pod that runs the program.
	Kubeconfig string
	// Context defaults to the current one.
	Context string
	// Namespace defaults to the context's. If the context has none, or with AllNamespaces, the whole cluster is read.
	Namespace     string
	AllNamespaces bool
	UserAgent     string
}

// A Client reads one cluster. It is safe for concurrent use.
type Client struct {
	rest rest.Interface
	// scope is the namespace to walk, or "" for all. defaultNamespace is for objects that name none.
	scope, defaultNamespace string
	// resources are in the server's order of preference.
	resources []resource
	// undiscovered holds the group versions that the server announced and could not describe.
	undiscovered map[string]error
}

// Connect finds the cluster and asks what it serves. Its errors are a [payload.Problem].
func Connect(ctx context.Context, opts Options) (*Client, error) {
	if opts.Namespace != "" && len(validation.IsDNS1123Label(opts.Namespace)) > 0 {
		return nil, noSuchNamespace(opts.Namespace)
	}
	c := &Client{undiscovered: map[string]error{}}
	config, err := c.configure(opts)
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("no cluster is configured")
	}
	var finder *discovery.DiscoveryClient
	if err == nil {
		finder, err = discovery.NewDiscoveryClientForConfig(config)
	}
	if err != nil {
		return nil, payload.Problem{
			Severity: payload.BadInput, Code: payload.CodeUnreadable, Origins: []payload.Origin{{File: "kubeconfig"}}, Message: err.Error(), Err: err,
			Hint: "name a file with --kubeconfig or KUBECONFIG, and use one of the contexts that `kubectl config get-contexts` lists for it",
		}
	}
	c.rest = finder.RESTClient()
	if err := c.discover(ctx, finder); err != nil {
		p := failure(Place, "cannot list the API resources of "+config.Host, err)
		p.Hint = "check that kubectl reaches the cluster with the same kubeconfig and context"
		return nil, p
	}
	return c, nil
}

func (c *Client) configure(opts Options) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	// Migration would write to the user's home.
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = opts.Kubeconfig, nil, false
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: opts.Context})
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, err
	}
	file, err := loader.RawConfig()
	if err != nil {
		return nil, err
	}
	c.scope = opts.Namespace
	if current := file.Contexts[cmp.Or(opts.Context, file.CurrentContext)]; current != nil {
		c.scope = cmp.Or(c.scope, current.Namespace)
	}
	defaultNamespace, _, err := loader.Namespace()
	c.defaultNamespace = cmp.Or(c.scope, defaultNamespace)
	if opts.AllNamespaces {
		c.scope = ""
	}
	// client-go's rate limit is off: listsAtOnce already limits the load on the server.
	config.QPS, config.Timeout, config.WarningHandler = -1, requestTimeout, rest.NoWarnings{}
	config.UserAgent = opts.UserAgent
	return config, err
}

// quiet keeps client-go from writing to standard error.
func quiet(ctx context.Context) context.Context { return klog.NewContext(ctx, klog.Logger{}) }

func (c *Client) discover(ctx context.Context, finder *discovery.DiscoveryClient) error {
	groups, lists, err := finder.ServerGroupsAndResourcesWithContext(quiet(ctx))
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		for version, cause := range partial.Groups {
			c.undiscovered[version.String()] = cause
		}
	} else if err != nil {
		return err
	}
	served := map[string][]resource{}
	for _, list := range lists {
		for _, r := range list.APIResources {
			if !strings.Contains(r.Name, "/") {
				served[list.GroupVersion] = append(served[list.GroupVersion], resource{
					Object: payload.Object{APIVersion: list.GroupVersion, Kind: r.Kind, File: Place},
					plural: r.Name, namespaced: r.Namespaced, listable: slices.Contains(r.Verbs, "list"),
				})
			}
		}
	}
	for _, group := range groups {
		for _, version := range group.Versions {
			c.resources = append(c.resources, served[version.GroupVersion]...)
		}
	}
	if len(c.resources) == 0 {
		return cmp.Or(err, errors.New("it is not a Kubernetes API server"))
	}
	return nil
}

// Namespace returns the namespace that [Client.Walk] reads, or "" if it reads the whole cluster.
func (c *Client) Namespace() string { return c.scope }

// Get returns the live object that a manifest describes, in the manifest's API version if that is served.
// The error wraps [payload.ErrNotFound] if there is none. Any other is a [payload.Problem].
func (c *Client) Get(ctx context.Context, manifest payload.Object) (payload.Object, error) {
	if manifest.IsSecret() {
		return payload.Object{}, failure(Place+"/secrets", "Secrets are not read", errors.ErrUnsupported)
	}
	r, served := c.resourceOf(manifest)
	if !served {
		for _, version := range slices.Sorted(maps.Keys(c.undiscovered)) {
			if (payload.Object{APIVersion: version}).Group() == manifest.Group() {
				return payload.Object{}, failure(Place+"/"+version, "cannot read "+manifest.String(), c.undiscovered[version])
			}
		}
		return payload.Object{}, fmt.Errorf("the kind %s: %w", manifest.Kind, payload.ErrNotFound)
	}
	body, err := fetch(ctx, c.request(r, cmp.Or(manifest.Namespace, c.defaultNamespace)).Name(manifest.Name))
	if apierrors.IsNotFound(err) {
		return payload.Object{}, fmt.Errorf("%s: %w", manifest, payload.ErrNotFound)
	} else if err != nil {
		return payload.Object{}, r.failure("cannot read "+manifest.String(), "get", err)
	}
	return identify(body, r.Object), nil
}

func (c *Client) resourceOf(o payload.Object) (resource, bool) {
	i := slices.IndexFunc(c.resources, func(r resource) bool { return r.Kind == o.Kind && r.APIVersion == o.APIVersion })
	if i < 0 {
		i = slices.IndexFunc(c.resources, func(r resource) bool { return r.Kind == o.Kind && r.Group() == Group(o) })
	}
	if i < 0 {
		return resource{}, false
	}
	return c.resources[i], true
}

func (c *Client) request(r resource, namespace string) *rest.Request {
	root := "/apis"
	if r.Group() == "" {
		root = "/api"
	}
	return c.rest.Get().AbsPath(root, r.APIVersion).NamespaceIfScoped(namespace, r.namespaced && namespace != "").
		Resource(r.plural).SetHeader("Accept", "application/json")
}

// fetch returns valid JSON.
func fetch(ctx context.Context, request *rest.Request) ([]byte, error) {
	result := request.Do(quiet(ctx))
	body, _ := result.Raw()
	// Unlike Raw's, this error has the server's own words.
	if err := result.Error(); err != nil {
		return nil, err
	}
	if !json.Valid(body) {
		return nil, errors.New("the server's answer is not JSON")
	}
	return body, nil
}

func noSuchNamespace(name string) payload.Problem {
	return payload.Problem{
		Severity: payload.BadInput, Code: payload.CodeNotFound, Origins: []payload.Origin{{File: Place}},
		Message: "there is no namespace " + name, Hint: "name another with --namespace, or use --all-namespaces",
	}
}

func failure(place, what string, err error) payload.Problem {
	p := payload.Problem{Severity: payload.Failure, Code: payload.CodeUnreachable, Origins: []payload.Origin{{File: place}}, Message: what + ": " + err.Error(), Err: err}
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		p.Code = payload.CodeDenied
	}
	return p
}
