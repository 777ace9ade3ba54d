package release

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// PublishOptions says what to publish.
type PublishOptions struct {
	// Version is the release id.
	Version string
	// Dir holds the archives and their checksums.txt.
	Dir string
	// Checkout is a directory of the Git checkout that a "sha:" release was built
	// from. It must be clean and at that commit. The default is the working
	// directory.
	Checkout string
}

// Published is one file that a store holds after Publish.
type Published struct {
	Key    string `json:"key"`
	SHA256 string `json:"sha256"`
	// Uploaded is false if the store turned out to hold the same bytes already.
	Uploaded bool `json:"uploaded"`
}

// Publish checks the files in opts.Dir and writes them to the store, with
// checksums.txt last, so that a release resolves only once it is complete.
//
// Nothing is ever overwritten. A complete release fails with ErrAlreadyPublished.
// A partial one is resumed if the bytes already there hash to the same digests,
// and fails with ErrChecksumMismatch otherwise. The files dealt with so far are
// returned even with an error. Each read or write has 10 minutes.
func Publish(ctx context.Context, store Store, opts PublishOptions) ([]Published, error) {
	id, err := ParseID(opts.Version)
	if err != nil {
		return nil, err
	}
	if commit, ok := strings.CutPrefix(string(id), "sha:"); ok {
		if err := checkCheckout(ctx, opts.Checkout, commit); err != nil {
			return nil, fmt.Errorf("release %s: %w", id, err)
		}
	}
	objects, err := readRelease(id, opts.Dir)
	if err != nil {
		return nil, fmt.Errorf("release %s: %w", id, err)
	}
	published, err := upload(ctx, store, objects)
	if err != nil {
		err = fmt.Errorf("release %s: %w", id, err)
	}
	return published, err
}

// readRelease returns the checked files in publishing order. It holds them in
// memory, so that what is uploaded is what was checked.
func readRelease(id ID, dir string) ([]Object, error) {
	sumsPath := filepath.Join(dir, checksumsName)
	sumsText, err := os.ReadFile(sumsPath)
	if err != nil {
		return nil, err
	}
	sums, err := readChecksums(bytes.NewReader(sumsText))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", sumsPath, err)
	}
	var objects []Object
	for _, arch := range architectures() {
		name := archiveName(arch)
		digest, err := sums.digest(name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", sumsPath, err)
		}
		path := filepath.Join(dir, name)
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if err := checkArchive(bytes.NewReader(content), digest); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		objects = append(objects, newObject(id, name, "application/gzip", content))
	}
	return append(objects, newObject(id, checksumsName, "text/plain", sumsText)), nil
}

func newObject(id ID, name, contentType string, content []byte) Object {
	return Object{
		Key:          "runner/" + string(id) + "/" + name,
		Body:         bytes.NewReader(content),
		Size:         int64(len(content)),
		SHA256:       fmt.Sprintf("%x", sha256.Sum256(content)),
		ContentType:  contentType,
		CacheControl: "public,max-age=31536000,immutable",
	}
}

// upload writes the objects in order. The last one marks the release complete.
func upload(ctx context.Context, store Store, objects []Object) ([]Published, error) {
	archives, marker := objects[:len(objects)-1], objects[len(objects)-1]
	switch found, err := holds(ctx, store, marker); {
	case found, errors.Is(err, ErrChecksumMismatch):
		return nil, fmt.Errorf("%w: %s exists and a release never changes, so use a new id", ErrAlreadyPublished, marker.Key)
	case err != nil:
		return nil, err
	}

	// All of a partial release is checked first, so that a second build adds
	// nothing to it that would keep the first from being resumed.
	present := map[string]bool{}
	for _, obj := range archives {
		found, err := holds(ctx, store, obj)
		if err != nil {
			return nil, err
		}
		present[obj.Key] = found
	}

	var published []Published
	for _, obj := range objects {
		file := Published{Key: obj.Key, SHA256: obj.SHA256}
		if !present[obj.Key] {
			var err error
			if file.Uploaded, err = create(ctx, store, obj); err != nil {
				return published, err
			}
		}
		published = append(published, file)
	}
	return published, nil
}

// create counts a failed write as done if the store then holds the same bytes:
// the reply was lost, or another publisher of the same build won.
func create(ctx context.Context, store Store, obj Object) (uploaded bool, err error) {
	bounded, cancel := context.WithTimeout(ctx, archiveTimeout)
	defer cancel()
	createErr := store.Create(bounded, obj)
	if createErr == nil {
		return true, nil
	}
	if found, err := holds(ctx, store, obj); found || errors.Is(err, ErrChecksumMismatch) {
		return false, err
	}
	return false, fmt.Errorf("upload %s: %w", obj.Key, createErr)
}

// holds hashes what the store has under obj's key; metadata could be wrong.
func holds(ctx context.Context, store Store, obj Object) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, archiveTimeout)
	defer cancel()
	body, err := store.Open(ctx, obj.Key)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err == nil {
		defer body.Close()
		err = copyVerified(io.Discard, body, obj.SHA256)
	}
	switch {
	case errors.Is(err, ErrChecksumMismatch):
		return false, fmt.Errorf("%s is from another build, so publish that build or use a new id: %w", obj.Key, err)
	case err != nil:
		return false, fmt.Errorf("read %s: %w", obj.Key, err)
	}
	return true, nil
}
