package io.reliableamqp.handler;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.reliableamqp.support.Headers;
import io.reliableamqp.support.Text;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.MessageConversionException;

/** A class-level listener: gives each message to the one method that takes it. */
public final class DispatchingHandler implements MessageHandler {
    private static final String TYPE_ID = "__TypeId__";

    /** An empty list of keys, or of types, is no condition. */
    private record Route(String name, List<TopicPattern> keys, Set<String> types, MethodHandler handler) {

        boolean takes(List<String> key, String type, String typeId) {
            if (!types.isEmpty() && !types.contains(type) && !types.contains(typeId)) {
                return false;
            }
            for (TopicPattern pattern : keys) {
                if (pattern.matches(key)) {
                    return true;
                }
            }
            return keys.isEmpty();
        }

        /** One that goes by key alone and one that goes by type alone can only be compared for each message. */
        boolean conflictsWith(Route other) {
            boolean byKey = !keys.isEmpty() && !other.keys.isEmpty();
            boolean byType = !types.isEmpty() && !other.types.isEmpty();
            return (byKey || byType)
                    && (!byKey
                            || keys.stream().anyMatch(key -> other.keys.stream().anyMatch(key::overlaps)))
                    && (!byType || !Collections.disjoint(types, other.types));
        }
    }

    private final String id;
    private final List<Route> routes = new ArrayList<>();
    private final List<MethodHandler> handlers = new ArrayList<>();
    private final boolean anyByKey;
    private final boolean anyByType;
    private @Nullable Route fallback;

    public DispatchingHandler(
            ListenerSettings settings, Object bean, List<HandlerMethod> methods, HandlerContext context) {
        this.id = settings.id();
        if (methods.isEmpty()) {
            throw ListenerSettings.refusal(
                    id, "no @ReliableHandler method", "Annotate one, or move @ReliableListener to a method.");
        }
        if (settings.batchSize() > 0) {
            throw ListenerSettings.refusal(
                    id,
                    "batchSize on a class, whose messages go to different methods",
                    "Remove it, or take all the messages in one method.");
        }
        methods.forEach(method -> add(method, new MethodHandler(settings, bean, method.method(), context)));
        this.anyByKey = routes.stream().anyMatch(route -> !route.keys.isEmpty());
        this.anyByType = routes.stream().anyMatch(route -> !route.types.isEmpty());
    }

    private void add(HandlerMethod method, MethodHandler handler) {
        handlers.add(handler);
        List<TopicPattern> keys =
                method.routingKeys().stream().map(TopicPattern::of).toList();
        boolean unconditional = keys.isEmpty() && method.types().isEmpty();
        if (method.isDefault() && !unconditional) {
            throw ListenerSettings.refusal(
                    id,
                    "isDefault together with routingKeys or type on " + method.name(),
                    "Remove them: the default method takes whatever is left. To bind a key, give it to @ReliableListener.");
        }
        Set<String> types = unconditional && !method.isDefault()
                ? namesOf(handler.payloadType().toClass(), method)
                : Set.copyOf(method.types());
        Route route = new Route(method.name(), keys, types, handler);
        Route rival = method.isDefault()
                ? fallback
                : routes.stream().filter(route::conflictsWith).findFirst().orElse(null);
        if (rival != null) {
            throw ListenerSettings.refusal(
                    id,
                    "the methods " + rival.name + " and " + route.name + ", which could both take one message",
                    "Give them routingKeys or types that do not overlap, and isDefault to one method at most.");
        }
        if (method.isDefault()) {
            fallback = route;
        } else {
            routes.add(route);
        }
    }

    private Set<String> namesOf(Class<?> payload, HandlerMethod method) {
        if (payload == Object.class) {
            throw ListenerSettings.refusal(
                    id,
                    "the method " + method.name() + ", which has no payload class to tell its messages by",
                    "Give its @ReliableHandler routingKeys, type or isDefault.");
        }
        return withSealedSubclasses(payload)
                .flatMap(each -> Stream.of(each.getSimpleName(), each.getName(), each.getCanonicalName()))
                .filter(Objects::nonNull)
                .collect(Collectors.toUnmodifiableSet());
    }

    private static Stream<Class<?>> withSealedSubclasses(Class<?> type) {
        return !type.isSealed() || type.isEnum()
                ? Stream.of(type)
                : Stream.concat(
                        Stream.of(type),
                        Stream.of(type.getPermittedSubclasses()).flatMap(DispatchingHandler::withSealedSubclasses));
    }

    private MethodHandler handlerOf(ReceivedMessage message) {
        List<String> key = anyByKey ? TopicPattern.wordsOf(message.history().routingKey()) : List.of();
        String type = Objects.toString(message.properties().getType(), "");
        String typeId = text(Headers.of(message.properties()).get(TYPE_ID));
        Route chosen = null;
        for (Route route : routes) {
            if (route.takes(key, type, typeId)) {
                if (chosen != null) {
                    throw new MessageConversionException("Both " + chosen.name + " and " + route.name + " take "
                            + describe(message, type, typeId) + ". Choose all methods by routingKeys, or all by type.");
                }
                chosen = route;
            }
        }
        chosen = chosen != null ? chosen : fallback;
        if (chosen == null) {
            throw new MessageConversionException("No method takes " + describe(message, type, typeId)
                    + ". Add a @ReliableHandler for it, or one with isDefault.");
        }
        if (anyByType && (chosen.keys.isEmpty() || !chosen.types.isEmpty()) && SenderBatch.isOne(message)) {
            throw new MessageConversionException("The type of a batch is that of its first item, so it cannot choose a"
                    + " method for the others. Choose the method by routingKeys alone, or send the items one by one.");
        }
        return chosen.handler;
    }

    private static String text(@Nullable Object header) {
        return header instanceof byte[] bytes ? new String(bytes, UTF_8) : Objects.toString(header, "");
    }

    private static String describe(ReceivedMessage message, String type, String typeId) {
        return Text.oneLine("a message with routing key '" + message.history().routingKey() + "', type '" + type
                + "' and " + TYPE_ID + " '" + Text.cut(typeId, 255) + "'");
    }

    @Override
    public String orderKey(ReceivedMessage message) {
        return handlerOf(message).orderKey(message);
    }

    @Override
    public Prepared read(ReceivedMessage message) throws Exception {
        return handlerOf(message).read(message);
    }

    @Override
    public CompletableFuture<?> handle(List<Prepared> batch, Call call) {
        return batch.get(0).handler().handle(batch, call);
    }

    @Override
    public boolean isAsynchronous() {
        return handlers.stream().allMatch(MethodHandler::isAsynchronous);
    }

    @Override
    public boolean acknowledges() {
        return handlers.stream().anyMatch(MethodHandler::acknowledges);
    }

    @Override
    public boolean isMock() {
        return handlers.get(0).isMock();
    }
}
