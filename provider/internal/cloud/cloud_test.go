package cloud_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/superplanehq/fleet-manager/provider"
	"github.com/superplanehq/fleet-manager/provider/internal/cloud"
	"github.com/superplanehq/fleet-manager/provider/providertest"
)

func TestErrorKeepsTheClassAndDropsTheCause(t *testing.T) {
	cause := fmt.Errorf("bad\n  request hunter2 %s: %w", strings.Repeat("QUJD", 50), context.DeadlineExceeded)
	err := cloud.Error(provider.ErrQuota, "launch", cause, "hunter2")
	if want := "launch: quota exceeded: bad request [redacted] [redacted]: context deadline exceeded"; err.Error() != want {
		t.Errorf("Got %q, want %q", err, want)
	}
	if !errors.Is(err, provider.ErrQuota) || !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, cause) {
		t.Error("Want the class and the deadline to be wrapped, and not the cause")
	}
}

func TestLongTextIsCutAtACharacter(t *testing.T) {
	text := "a" + strings.Repeat("é", 50_000) + "end"
	if got := cloud.Message(text); len(got) > 1000 || !utf8.ValidString(got) {
		t.Errorf("Message gave %d bytes, valid: %t", len(got), utf8.ValidString(got))
	}
	if got := cloud.ConsoleTail(text); len(got) > 64<<10 || !utf8.ValidString(got) || !strings.HasSuffix(got, "end") {
		t.Errorf("ConsoleTail gave %d bytes, valid: %t", len(got), utf8.ValidString(got))
	}
}

func TestClassOfStatus(t *testing.T) {
	for status, want := range map[int]error{
		200: nil, 408: nil, 409: nil, 499: nil, 500: nil, 503: nil,
		400: provider.ErrMisconfigured, 403: provider.ErrMisconfigured, 429: provider.ErrThrottled,
	} {
		if got := cloud.ClassOfStatus(status); !errors.Is(got, want) {
			t.Errorf("Status %d gave %v, want %v", status, got, want)
		}
	}
}

func TestLazyKeepsOnlySuccesses(t *testing.T) {
	var lazy cloud.Lazy[int]
	if _, err := lazy.Get("a", func() (int, error) { return 1, errors.New("down") }); err == nil {
		t.Fatal("The failure was lost")
	}
	for _, c := range []struct {
		key         string
		loads, want int
	}{{"a", 2, 2}, {"a", 3, 2}, {"b", 4, 4}} {
		if got, err := lazy.Get(c.key, func() (int, error) { return c.loads, nil }); got != c.want || err != nil {
			t.Errorf("Get(%q) gave %d, %v; want %d", c.key, got, err, c.want)
		}
	}
}

type block struct{ name string }

func (*block) Complete(provider.Fleet) error { return nil }
func (*block) Describe() provider.Info       { return provider.Info{} }

type otherBlock struct{ block }

func TestFactoryTakesOnlyItsOwnConfig(t *testing.T) {
	errOpen := errors.New("no credentials")
	f := cloud.Factory("test",
		func(context.Context, block) (*providertest.Memory, error) { return nil, errOpen },
		func(_ string, blocks []*block) ([]byte, error) { return []byte(blocks[0].name), nil })
	if p, err := f.Open(t.Context(), f.NewConfig()); p != nil || !errors.Is(err, errOpen) {
		t.Errorf("a failed Open gave %#v, %v", p, err)
	}
	if got, err := f.Permissions("prod", []provider.Config{&block{"a"}}); string(got) != "a" {
		t.Errorf("Permissions gave %q, %v", got, err)
	}
	for _, foreign := range []provider.Config{&otherBlock{}, (*block)(nil), nil} {
		_, opened := f.Open(t.Context(), foreign)
		_, permitted := f.Permissions("prod", []provider.Config{foreign})
		if opened == nil || permitted == nil || errors.Is(opened, errOpen) {
			t.Errorf("%#v gave %v and %v", foreign, opened, permitted)
		}
	}
}
