// Package strict makes a misspelt field of a nested attribute an error.
//
// Terraform drops the keys that a nested attribute's type lacks before a provider sees the configuration. It passes a
// dynamic attribute on whole. So this server shows Terraform a dynamic attribute wherever a resource has a nested one,
// checks the keys, and converts to and from the typed values that the rest of the provider works with.
package strict

import (
	"context"
	"fmt"
	"sync"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
)

type server struct {
	tfprotov6.ProviderServer

	once      sync.Once
	schema    tfprotov6.GetProviderSchemaResponse
	resources map[string]resourceTypes
}

// Wrap returns a server that is typed, but for the keys that it refuses.
func Wrap(typed tfprotov6.ProviderServer) tfprotov6.ProviderServer {
	return &server{ProviderServer: typed}
}

// load runs before every call, because Terraform asks only one of a provider's processes for the schema.
func (s *server) load(ctx context.Context) {
	s.once.Do(func() {
		typed, err := s.ProviderServer.GetProviderSchema(ctx, &tfprotov6.GetProviderSchemaRequest{})
		if err != nil {
			(*faults)(&s.schema.Diagnostics).add(nil, "Invalid provider schema", err.Error())
			return
		}
		s.schema, s.resources = *typed, map[string]resourceTypes{}
		s.schema.ResourceSchemas, s.schema.DataSourceSchemas = map[string]*tfprotov6.Schema{}, map[string]*tfprotov6.Schema{}
		for name, schema := range typed.ResourceSchemas {
			shown, types, err := showResource(schema)
			if err != nil {
				(*faults)(&s.schema.Diagnostics).add(nil, "Invalid provider schema", fmt.Sprintf("%s: %v.", name, err))
				continue
			}
			s.schema.ResourceSchemas[name], s.resources[name] = shown, types
		}
		for name, schema := range typed.DataSourceSchemas {
			s.schema.DataSourceSchemas[name] = showDataSource(schema)
		}
	})
}

func (s *server) exchange(ctx context.Context, resourceType string) *exchange {
	s.load(ctx)
	return &exchange{resourceTypes: s.resources[resourceType]}
}

func (s *server) GetProviderSchema(ctx context.Context, _ *tfprotov6.GetProviderSchemaRequest) (*tfprotov6.GetProviderSchemaResponse, error) {
	s.load(ctx)
	return &s.schema, nil
}

func (s *server) ValidateResourceConfig(ctx context.Context, req *tfprotov6.ValidateResourceConfigRequest) (*tfprotov6.ValidateResourceConfigResponse, error) {
	e := s.exchange(ctx, req.TypeName)
	e.receive(&req.Config)
	if len(e.faults) > 0 {
		return &tfprotov6.ValidateResourceConfigResponse{Diagnostics: e.faults}, nil
	}
	return s.ProviderServer.ValidateResourceConfig(ctx, req)
}

func (s *server) UpgradeResourceState(ctx context.Context, req *tfprotov6.UpgradeResourceStateRequest) (*tfprotov6.UpgradeResourceStateResponse, error) {
	e := s.exchange(ctx, req.TypeName)
	var stored form
	// Version 0 was stored typed. Each later one is the dynamic form of the typed version before it.
	if req.Version > 0 && req.RawState != nil {
		req.Version--
		stored = e.receiveStored(req.RawState)
	}
	if len(e.faults) > 0 {
		return &tfprotov6.UpgradeResourceStateResponse{Diagnostics: e.faults}, nil
	}
	resp, err := s.ProviderServer.UpgradeResourceState(ctx, req)
	if err == nil {
		e.send(&resp.UpgradedState, stored)
		resp.Diagnostics = append(resp.Diagnostics, e.faults...)
	}
	return resp, err
}

func (s *server) ReadResource(ctx context.Context, req *tfprotov6.ReadResourceRequest) (*tfprotov6.ReadResourceResponse, error) {
	e := s.exchange(ctx, req.TypeName)
	prior := e.receive(&req.CurrentState)
	if len(e.faults) > 0 {
		return &tfprotov6.ReadResourceResponse{Diagnostics: e.faults}, nil
	}
	resp, err := s.ProviderServer.ReadResource(ctx, req)
	if err == nil {
		e.send(&resp.NewState, prior)
		resp.Diagnostics = append(resp.Diagnostics, e.faults...)
	}
	return resp, err
}

func (s *server) PlanResourceChange(ctx context.Context, req *tfprotov6.PlanResourceChangeRequest) (*tfprotov6.PlanResourceChangeResponse, error) {
	e := s.exchange(ctx, req.TypeName)
	config, prior := e.receive(&req.Config), e.receive(&req.PriorState)
	e.receive(&req.ProposedNewState)
	if len(e.faults) > 0 {
		return &tfprotov6.PlanResourceChangeResponse{Diagnostics: e.faults}, nil
	}
	resp, err := s.ProviderServer.PlanResourceChange(ctx, req)
	if err == nil {
		e.sendPlan(&resp.PlannedState, config, prior)
		resp.Diagnostics = append(resp.Diagnostics, e.faults...)
	}
	return resp, err
}

func (s *server) ApplyResourceChange(ctx context.Context, req *tfprotov6.ApplyResourceChangeRequest) (*tfprotov6.ApplyResourceChangeResponse, error) {
	e := s.exchange(ctx, req.TypeName)
	unchanged := req.PriorState
	planned, prior := e.receive(&req.PlannedState), e.receive(&req.PriorState)
	e.receive(&req.Config)
	if len(e.faults) > 0 {
		return &tfprotov6.ApplyResourceChangeResponse{NewState: unchanged, Private: req.PlannedPrivate, Diagnostics: e.faults}, nil
	}
	resp, err := s.ProviderServer.ApplyResourceChange(ctx, req)
	if err == nil {
		// An apply that failed returns the prior state.
		e.send(&resp.NewState, planned, prior)
		resp.Diagnostics = append(resp.Diagnostics, e.faults...)
	}
	return resp, err
}

func (s *server) ImportResourceState(ctx context.Context, req *tfprotov6.ImportResourceStateRequest) (*tfprotov6.ImportResourceStateResponse, error) {
	resp, err := s.ProviderServer.ImportResourceState(ctx, req)
	if err != nil {
		return nil, err
	}
	for _, imported := range resp.ImportedResources {
		e := s.exchange(ctx, imported.TypeName)
		e.send(&imported.State)
		resp.Diagnostics = append(resp.Diagnostics, e.faults...)
	}
	return resp, nil
}

func (s *server) GenerateResourceConfig(ctx context.Context, req *tfprotov6.GenerateResourceConfigRequest) (*tfprotov6.GenerateResourceConfigResponse, error) {
	e := s.exchange(ctx, req.TypeName)
	state := e.receive(&req.State)
	if len(e.faults) > 0 {
		return &tfprotov6.GenerateResourceConfigResponse{Diagnostics: e.faults}, nil
	}
	resp, err := s.ProviderServer.GenerateResourceConfig(ctx, req)
	if err == nil {
		e.send(&resp.Config, state)
		resp.Diagnostics = append(resp.Diagnostics, e.faults...)
	}
	return resp, err
}
