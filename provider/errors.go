package provider

import "errors"

// The classes of failure. A provider wraps one of them together with the cloud's
// own message. An error of no class from Create means that the machine may exist.
var (
	// ErrNoCapacity means that every zone, type and market that was tried is full.
	ErrNoCapacity = errors.New("no capacity")
	// ErrQuota means that the account may not have another machine.
	ErrQuota = errors.New("quota exceeded")
	// ErrThrottled means that the call was turned away and may be repeated later.
	ErrThrottled = errors.New("throttled")
	// ErrMisconfigured means that the request cannot succeed until someone changes
	// the config, the credentials or the cloud account.
	ErrMisconfigured = errors.New("misconfigured")
)

// Refused reports whether err says that the cloud made no machine and would not
// make one if asked again at once.
func Refused(err error) bool {
	return errors.Is(err, ErrNoCapacity) || errors.Is(err, ErrQuota) || errors.Is(err, ErrMisconfigured)
}
