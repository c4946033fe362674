package config

import (
	"fmt"
	"time"
)

// defaultWait is how long a host that goes away is waited for.
const defaultWait = 10 * time.Minute

// A Duration is a length of time, which may be zero.
type Duration time.Duration

// UnmarshalText reads "90s", "10m", "1h30m" or "0".
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a length of time, such as 90s, 10m or 1h", text)
	}
	*d = Duration(parsed)
	return nil
}

// or returns the duration, or fallback if none was given.
func (d *Duration) or(fallback time.Duration) time.Duration {
	if d == nil {
		return fallback
	}
	return time.Duration(*d)
}
