package payload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/relmirror/relmirror/payload/internal/weburl"
)

// HidePasswords replaces the USER:PASSWORD of each address in text by "***". It is for messages that
// quote what a user typed, and so also knows addresses that are no valid URL.
func HidePasswords(text string) string { return weburl.HidePasswords(text) }

// Download returns the body at an http or https address, asking for the media types in accept. It makes one
// call of client, which is [http.DefaultClient] if nil. For retries, pass a registry client's HTTPClient.
//
// Its errors are meant for [Classify], and quote neither the address's password nor its query. A body longer
// than limit bytes is a [Problem] with [CodeLimit].
func Download(ctx context.Context, client *http.Client, address, accept string, limit int64) ([]byte, error) {
	parsed, err := weburl.Parse(address)
	if err != nil {
		return nil, err
	}
	shown := weburl.Public(parsed)
	// Some servers label an archive as gzip-encoded. Without "identity", Go would unpack it.
	header := http.Header{"Accept": {accept}, "Accept-Encoding": {"identity"}}
	request := &http.Request{Method: http.MethodGet, URL: parsed, Header: header}
	response, err := cmp.Or(client, http.DefaultClient).Do(request.WithContext(ctx))
	if err != nil {
		// The outer error is a url.Error, which quotes the query.
		return nil, fmt.Errorf("%s: %w: %w", shown, ErrUnreachable, errors.Unwrap(err))
	}
	defer response.Body.Close()
	if status := response.StatusCode; status != http.StatusOK {
		return nil, fmt.Errorf("%s: %w (HTTP %d)", shown, statusError(status), status)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w: %w", shown, ErrUnreachable, err)
	case int64(len(body)) > limit:
		return nil, Problem{Severity: BadInput, Code: CodeLimit, Message: fmt.Sprintf("%s is larger than the limit of %d bytes", shown, limit)}
	}
	return body, nil
}

func statusError(status int) error {
	switch status {
	case http.StatusNotFound, http.StatusGone:
		return ErrNotFound
	case http.StatusUnauthorized, http.StatusForbidden:
		return ErrDenied
	case http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return ErrUnreachable
	}
	return ErrRefused
}
