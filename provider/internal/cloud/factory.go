package cloud

import (
	"context"
	"fmt"
	"sync"

	"github.com/superplanehq/fleet-manager/provider"
)

// Factory returns the factory for blocks of type C. Permissions may be nil.
func Factory[C any, Block interface {
	*C
	provider.Config
}, P provider.Provider](name string, open func(context.Context, C) (P, error), permissions func(managerID string, configs []Block) ([]byte, error)) provider.Factory {
	own := func(c provider.Config) (Block, error) {
		block, ok := c.(Block)
		if !ok || block == nil {
			return nil, fmt.Errorf("the config is a %T, want a %T from this factory's NewConfig", c, block)
		}
		return block, nil
	}
	f := provider.Factory{Name: name, NewConfig: func() provider.Config { return Block(new(C)) }}
	f.Open = func(ctx context.Context, c provider.Config) (provider.Provider, error) {
		block, err := own(c)
		if err != nil {
			return nil, err
		}
		p, err := open(ctx, *block)
		if err != nil {
			return nil, err
		}
		return p, nil
	}
	if permissions != nil {
		f.Permissions = func(managerID string, configs []provider.Config) (_ []byte, err error) {
			blocks := make([]Block, len(configs))
			for i, c := range configs {
				if blocks[i], err = own(c); err != nil {
					return nil, err
				}
			}
			return permissions(managerID, blocks)
		}
	}
	return f
}

// Lazy holds values, such as credentials or a client for each region, that are
// made on first use and then shared. Its zero value is ready.
type Lazy[T any] struct {
	mu     sync.Mutex
	values map[string]T
}

// Get returns the value for key, from load if there is none yet. A failure is not
// kept, so the next call loads again.
func (l *Lazy[T]) Get(key string, load func() (T, error)) (T, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if v, ok := l.values[key]; ok {
		return v, nil
	}
	v, err := load()
	if err == nil {
		if l.values == nil {
			l.values = map[string]T{}
		}
		l.values[key] = v
	}
	return v, err
}
