package openshift

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/relmirror/relmirror/payload"
	"github.com/relmirror/relmirror/payload/internal/weburl"
)

const maxJSONSize = 64 << 20

func getJSON[T any](ctx context.Context, client *http.Client, address *url.URL) (T, error) {
	var value T
	body, err := payload.Download(ctx, client, address.String(), "application/json", maxJSONSize)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(body, &value); err != nil {
		return value, fmt.Errorf("%s: %w", weburl.Public(address), err)
	}
	return value, nil
}
