package release

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
)

const (
	checksumsName    = "checksums.txt"
	maxChecksumsSize = 1 << 20
)

// checksums is the text of a checksums.txt, as sha256sum writes it.
type checksums string

func readChecksums(r io.Reader) (checksums, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxChecksumsSize+1))
	if err != nil {
		return "", err
	}
	if len(text) > maxChecksumsSize {
		return "", fmt.Errorf("larger than 1 MiB, so it is not a %s", checksumsName)
	}
	return checksums(text), nil
}

// digest returns the lowercase digest on the first line that names the file.
func (c checksums) digest(name string) (string, error) {
	for line := range strings.Lines(strings.TrimPrefix(string(c), "\ufeff")) {
		fields := strings.Fields(line)
		if len(fields) != 2 || strings.TrimPrefix(fields[1], "*") != name {
			continue
		}
		sum, err := hex.DecodeString(fields[0])
		if err != nil || len(sum) != sha256.Size {
			return "", fmt.Errorf("the digest of %s is not 64 hex digits: write the file with sha256sum", name)
		}
		return hex.EncodeToString(sum), nil
	}
	return "", fmt.Errorf("a line for %s was %w: the release needs one, as sha256sum writes it", name, ErrNotFound)
}

// copyVerified copies all of src, and fails unless it has the wanted digest.
func copyVerified(dst io.Writer, src io.Reader, want string) error {
	sum := sha256.New()
	if _, err := io.Copy(io.MultiWriter(dst, sum), src); err != nil {
		return err
	}
	return compareDigests(sum.Sum(nil), want)
}

func compareDigests(sum []byte, want string) error {
	if got := hex.EncodeToString(sum); !strings.EqualFold(got, want) {
		return fmt.Errorf("%w: its SHA-256 is %s, not %s", ErrChecksumMismatch, got, want)
	}
	return nil
}
