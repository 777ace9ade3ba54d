package release

import (
	"context"
	"io"
)

// Store is where releases are published. Package s3store has one for S3.
type Store interface {
	// Open reads an object. If there is none, the error wraps fs.ErrNotExist.
	Open(ctx context.Context, key string) (io.ReadCloser, error)
	// Create writes a whole object or nothing. It never replaces one: if the key
	// is taken, even by a concurrent call, it fails.
	Create(ctx context.Context, obj Object) error
}

// Object is one file of a release on its way to a Store.
type Object struct {
	// Key is "runner/", the release id, a slash and the file's name.
	Key string
	// Body is the content, positioned at its start.
	Body io.ReadSeeker
	// Size is the length of Body in bytes.
	Size int64
	// SHA256 is the digest of Body, as 64 lowercase hex digits.
	SHA256 string
	// ContentType and CacheControl are the HTTP headers to serve the object with.
	ContentType, CacheControl string
}
