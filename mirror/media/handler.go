package media

import (
	"cmp"
	"log/slog"
	"net/http"

	"github.com/relmirror/relmirror/mirror/media/internal/registry"
	"github.com/relmirror/relmirror/payload"
)

// Handler returns a read-only registry that serves images of the media under the names that placement,
// from [payload.Place] for the same images, gives them. It also answers containerd's requests for source
// names, which carry "?ns=HOST". Damage that it meets goes to log, if that is not nil.
// TLS, authentication and timeouts are the server's business.
func (m *Media) Handler(images []payload.Image, placement *payload.Placement, log *slog.Logger) http.Handler {
	return registry.New(images, placement, m.open, cmp.Or(log, slog.New(slog.DiscardHandler)))
}
