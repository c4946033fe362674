// Package weburl reads the http and https addresses that users give, which may hold a password.
package weburl

import (
	"errors"
	"fmt"
	"net/url"
)

// Parse reads an http or https URL. Its errors quote no part of a password, as those of [url.Parse] do.
func Parse(address string) (*url.URL, error) {
	shown, err := url.Parse(HidePasswords(address))
	if err != nil {
		return nil, fmt.Errorf("not a valid URL: %w", errors.Unwrap(err))
	}
	if (shown.Scheme != "https" && shown.Scheme != "http") || shown.Host == "" {
		return nil, fmt.Errorf("%q is not an http or https URL", shown)
	}
	// After a "/" in a password, the rest of it would pass for the path and be printed.
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host != shown.Host {
		return nil, fmt.Errorf("%s is not a valid URL: percent-encode the special characters of its password, such as / as %%2F", Public(shown))
	}
	return parsed, nil
}

// Public leaves out the parts of an address that can hold a secret: its user and its query.
func Public(address *url.URL) string { return address.Scheme + "://" + address.Host + address.Path }
