package pace_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/superplanehq/fleet-manager/fleet/internal/pace"
)

func TestTurnstileSpreadsReadsAndOutlastsHungOnes(t *testing.T) {
	for call, lastStart := range map[time.Duration]time.Duration{
		10 * time.Millisecond: 240 * time.Millisecond,
		time.Hour:             24 * time.Second,
	} {
		bubble(t, "calls of "+call.String(), func(t *testing.T) {
			turnstile, began := pace.NewTurnstile(), time.Now()
			var wg sync.WaitGroup
			for range 100 {
				wg.Go(func() {
					leave, _ := turnstile.Enter(t.Context())
					time.Sleep(call)
					leave()
				})
			}
			wg.Wait()
			if got := time.Since(began) - call; got != lastStart {
				t.Errorf("The last of 100 reads began after %v, want %v", got, lastStart)
			}
		})
	}
}

func TestWaitAtATurnstileEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		turnstile := pace.NewTurnstile()
		var err error
		for range 5 {
			_, err = turnstile.Enter(ctx)
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Enter: %v, want the context's error", err)
		}
	})
}
