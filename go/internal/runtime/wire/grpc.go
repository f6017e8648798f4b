package wire

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

const (
	service  = "flyteelastic.v1.Coordinator"
	tokenKey = "attempt-token"
	// bufferSize is small, since the coordinator has two for each worker.
	bufferSize = 2 << 10
	// window is fixed, or gRPC would follow each message with a ping to size it.
	window = maxMessage
)

// ServerStream is the coordinator's end of a worker's stream.
type ServerStream = grpc.BidiStreamingServer[Status, Order]

// ClientStream is the worker's end.
type ClientStream = grpc.BidiStreamingClient[Status, Order]

var join = grpc.StreamDesc{StreamName: "Join", ClientStreams: true, ServerStreams: true}

// codec spares the build a protobuf compiler.
type codec struct{}

func (codec) Marshal(message any) ([]byte, error)      { return json.Marshal(message) }
func (codec) Unmarshal(text []byte, message any) error { return json.Unmarshal(text, message) }
func (codec) Name() string                             { return "json" }

// NewServer returns a server that hands serve the stream of each peer that has the token.
func NewServer(token string, serve func(ServerStream) error) *grpc.Server {
	server := grpc.NewServer(
		grpc.ForceServerCodec(codec{}), grpc.InTapHandle(admit(token)),
		grpc.MaxRecvMsgSize(maxMessage), grpc.MaxHeaderListSize(maxMessage), grpc.MaxConcurrentStreams(1),
		grpc.ReadBufferSize(bufferSize), grpc.WriteBufferSize(bufferSize), grpc.SharedWriteBuffer(true),
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window),
		grpc.ConnectionTimeout(Silence), grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: Silence, Time: time.Minute}),
	)
	stream := join
	stream.Handler = func(_ any, raw grpc.ServerStream) error {
		return serve(&grpc.GenericServerStream[Status, Order]{ServerStream: raw})
	}
	server.RegisterService(&grpc.ServiceDesc{ServiceName: service, Streams: []grpc.StreamDesc{stream}}, nil)
	return server
}

// admit runs before a stream gets a goroutine, or has any of its messages read.
func admit(token string) tap.ServerInHandle {
	return func(ctx context.Context, info *tap.Info) (context.Context, error) {
		offered := info.Header.Get(tokenKey)
		if len(offered) != 1 || subtle.ConstantTimeCompare([]byte(offered[0]), []byte(token)) != 1 {
			return nil, status.Error(codes.Unauthenticated, "the token is not this attempt's")
		}
		return ctx, nil
	}
}

// Join opens a stream on a connection of its own, which lasts as long as the context. It looks the name up afresh,
// asks DNS for nothing else, and ignores the task's proxy settings.
func Join(ctx context.Context, target, token string) (ClientStream, error) {
	connection, err := grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithDisableServiceConfig(),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = connection.Close() })
	raw, err := connection.NewStream(metadata.AppendToOutgoingContext(ctx, tokenKey, token), &join, "/"+service+"/"+join.StreamName,
		grpc.ForceCodec(codec{}), grpc.MaxCallRecvMsgSize(maxMessage))
	if err != nil {
		return nil, err
	}
	return &grpc.GenericClientStream[Status, Order]{ClientStream: raw}, nil
}
