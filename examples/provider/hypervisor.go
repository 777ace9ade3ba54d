package main

import (
	"context"
	"errors"
	"maps"
	"sync"
)

var (
	errNameTaken = errors.New("the name is taken")
	errHostFull  = errors.New("the host has no free slot")
	errNoSuchVM  = errors.New("no such VM")
)

// hypervisor stands in for the SDK of your infrastructure. Its VMs are goroutines.
type hypervisor struct {
	slots int
	// guest is what a VM runs. The VM powers off when it returns.
	guest func(ctx context.Context, env map[string]string)

	mu  sync.Mutex
	vms map[string]vm
}

type vm struct {
	name     string
	labels   map[string]string
	powerOff context.CancelFunc
	off      chan struct{}
}

func (v vm) running() bool {
	select {
	case <-v.off:
		return false
	default:
		return true
	}
}

func newHypervisor(slots int, guest func(context.Context, map[string]string)) *hypervisor {
	return &hypervisor{slots: slots, guest: guest, vms: map[string]vm{}}
}

// boot starts a VM. With errNameTaken it returns the VM that has the name.
func (h *hypervisor) boot(ctx context.Context, name string, labels, env map[string]string) (vm, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch existing, taken := h.vms[name]; {
	case ctx.Err() != nil:
		return vm{}, ctx.Err()
	case taken:
		return existing, errNameTaken
	case len(h.vms) >= h.slots:
		return vm{}, errHostFull
	}
	power, powerOff := context.WithCancel(context.Background())
	v := vm{name: name, labels: labels, powerOff: powerOff, off: make(chan struct{})}
	h.vms[name] = v
	go func() {
		defer close(v.off)
		h.guest(power, env)
	}()
	return v, nil
}

func (h *hypervisor) list(ctx context.Context) (map[string]vm, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.vms), ctx.Err()
}

func (h *hypervisor) destroy(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	v, ok := h.vms[name]
	if !ok {
		return errNoSuchVM
	}
	v.powerOff()
	delete(h.vms, name)
	return nil
}
