package ec2_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"joiner.dev/joiner/internal/ec2"
)

func TestAHungQueueCallEndsWellWithinASpotWarning(t *testing.T) {
	a := start(t)
	must(sqs.NewFromConfig(a.Config).CreateQueue(a.ctx, &sqs.CreateQueueInput{QueueName: new("notices")}))
	check(a.SendMessage("notices", "warning"))
	config, watching := a.controllerConfig(), false
	config.HTTPClient = smithyhttp.ClientDoFunc(func(request *http.Request) (*http.Response, error) {
		if deadline, limited := request.Context().Deadline(); watching && (!limited || time.Until(deadline) > time.Minute) {
			return nil, errors.New("the call could hang for over a minute")
		}
		return http.DefaultClient.Do(request)
	})
	cloud := must(ec2.New(a.ctx, config, a.options))
	watching = true
	check(cloud.Queue.DeleteMessage(context.Background(), must(cloud.Queue.ReceiveMessages(context.Background()))[0]))
}
