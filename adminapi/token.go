package adminapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/superplanehq/fleet-manager/bootstrap"
)

const longestToken = 16 << 10

// TokenFile returns an Options.TokenFunc that reads the file at every call, so that
// the token can be rotated. Surrounding space and a byte order mark are dropped.
func TokenFile(path string) func(context.Context) (bootstrap.Token, error) {
	return func(context.Context) (bootstrap.Token, error) {
		f, err := os.Open(path)
		if err != nil {
			return "", fmt.Errorf("token file: %w", err)
		}
		defer f.Close()
		text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), longestToken+1))
		if err != nil {
			return "", fmt.Errorf("token file: %w", err)
		}
		token, err := cleanToken(bootstrap.Token(text))
		if err != nil {
			return "", fmt.Errorf("token file %s: %w", path, err)
		}
		return token, nil
	}
}

func cleanToken(token bootstrap.Token) (bootstrap.Token, error) {
	text := strings.TrimSpace(token.Reveal())
	switch {
	case text == "":
		return "", errors.New("the token is empty; use the personal API token of an installation admin")
	case len(token) > longestToken || strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c == 0x7f }):
		return "", errors.New("the token is too long, or has several lines or a control character; give the token alone")
	default:
		return bootstrap.Token(text), nil
	}
}
