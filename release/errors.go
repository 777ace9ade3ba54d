package release

import "errors"

var (
	// ErrNotFound means that the host has no such release or archive.
	ErrNotFound = errors.New("not found")
	// ErrChecksumMismatch means that an archive is not the one that
	// checksums.txt lists.
	ErrChecksumMismatch = errors.New("checksum mismatch")
	// ErrAlreadyPublished means that the store holds the complete release.
	ErrAlreadyPublished = errors.New("already published")
)
