// Package azure runs each runner on an Azure virtual machine of its own.
//
// A VM is made in one call, together with its network interface and disks, and
// they are deleted with it. It has no public address. Names and tags are those of
// SuperPlane's own manager, so either one finds and removes the other's machines.
//
// Use [New] for one fleet. Use [Factory] for config files, and for several fleets:
// the providers that one factory opens share their credentials, and take one
// listing of a resource group between them.
package azure
