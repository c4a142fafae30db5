package strict

import (
	"encoding/json"
	"slices"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	"github.com/zclconf/go-cty/cty/msgpack"
)

// exchange converts the values of one request and of its response.
type exchange struct {
	resourceTypes
	faults faults
}

// form holds the dynamic attributes of one value of a resource, as Terraform has them.
type form map[string]cty.Value

func (e *exchange) failed(err error) bool {
	if err != nil {
		e.faults.add(nil, "Cannot convert the resource's attributes", err.Error())
	}
	return err != nil
}

// rewrite applies change to each dynamic attribute of an encoded resource.
func (e *exchange) rewrite(encoded *tfprotov6.DynamicValue, from, to cty.Type, change func(name string, value cty.Value) cty.Value) *tfprotov6.DynamicValue {
	if encoded == nil || len(e.dynamic) == 0 {
		return encoded
	}
	unmarshal, data := msgpack.Unmarshal, encoded.MsgPack
	if len(data) == 0 {
		unmarshal, data = ctyjson.Unmarshal, encoded.JSON
	}
	resource, err := unmarshal(data, from)
	if e.failed(err) || resource.IsNull() || !resource.IsKnown() {
		return encoded
	}
	attributes := resource.AsValueMap()
	for _, name := range e.dynamic {
		attributes[name] = change(name, attributes[name])
	}
	data, err = msgpack.Marshal(cty.ObjectVal(attributes), to)
	if e.failed(err) {
		return encoded
	}
	return &tfprotov6.DynamicValue{MsgPack: data}
}

// receive replaces a value from Terraform by the typed one, and returns the form that it had.
func (e *exchange) receive(encoded **tfprotov6.DynamicValue) form {
	received := form{}
	*encoded = e.rewrite(*encoded, e.shown, e.typed, func(name string, value cty.Value) cty.Value {
		received[name] = value
		return e.faults.conform(value, e.typed.AttributeType(name), tftypes.NewAttributePath().WithAttributeName(name))
	})
	return received
}

// send replaces a typed value by Terraform's. Each attribute comes from the first form that has the same value, or
// else is modelled on the first form.
func (e *exchange) send(encoded **tfprotov6.DynamicValue, forms ...form) {
	*encoded = e.rewrite(*encoded, e.typed, e.shown, func(name string, typed cty.Value) cty.Value {
		var models []cty.Value
		for _, f := range forms {
			if model, ok := f[name]; ok {
				models = append(models, model)
			}
		}
		models = append(models, absent)
		same := slices.IndexFunc(models, func(model cty.Value) bool { return standsFor(model, typed) })
		return restore(typed, models[max(same, 0)])
	})
}

// sendPlan keeps to Terraform's rule that an argument is planned as it is configured or, unless either is null, as it
// is in the prior state. The latter is how a value that was only respelt, imported or upgraded shows no change.
func (e *exchange) sendPlan(encoded **tfprotov6.DynamicValue, config, prior form) {
	*encoded = e.rewrite(*encoded, e.typed, e.shown, func(name string, typed cty.Value) cty.Value {
		configured := config[name]
		if before, ok := prior[name]; ok && !typed.IsNull() && standsFor(before, typed) {
			return before
		}
		if configured.IsNull() {
			// The provider may compute it.
			return restore(typed, configured)
		}
		return configured
	})
}

// receiveStored takes the types off the dynamic attributes of a stored state. The framework reads what is left, since
// it accepts missing fields and converts between strings, numbers and bools.
func (e *exchange) receiveStored(state *tfprotov6.RawState) form {
	var attributes map[string]json.RawMessage
	if e.failed(json.Unmarshal(state.JSON, &attributes)) {
		return nil
	}
	received := form{}
	for _, name := range e.dynamic {
		if attributes[name] == nil {
			continue
		}
		value, err := ctyjson.Unmarshal(attributes[name], cty.DynamicPseudoType)
		if err == nil {
			received[name] = value
			attributes[name], err = ctyjson.Marshal(value, value.Type())
		}
		e.failed(err)
	}
	var err error
	state.JSON, err = json.Marshal(attributes)
	e.failed(err)
	return received
}
