package io.reliableamqp.autoconfigure;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.ListenerSpec;
import io.reliableamqp.ReliableListeners;
import io.reliableamqp.ReliableListeners.Registration;
import io.reliableamqp.handler.HandlerMethod;
import io.reliableamqp.handler.LambdaHandler;
import io.reliableamqp.handler.NameResolver;
import io.reliableamqp.support.Text;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Collectors;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.ParameterizedTypeReference;

/** The {@link ReliableListeners} bean. */
final class ListenersFromCode implements ReliableListeners {

    static final String BEAN_NAME = "reliableListeners";

    private final Listeners listeners;
    private final ConfigurableListableBeanFactory beans;
    private final ReliableAmqpProperties properties;

    ListenersFromCode(Listeners listeners, ConfigurableListableBeanFactory beans, ReliableAmqpProperties properties) {
        this.listeners = listeners;
        this.beans = beans;
        this.properties = properties;
    }

    @Override
    public <T> Registration register(
            ListenerSpec spec, ParameterizedTypeReference<T> payloadType, Handler<? super T> handler) {
        LambdaHandler<T> target = new LambdaHandler<>(payloadType, requireNonNull(handler, "handler"));
        return register(
                spec,
                new ListenerSource(placeOf(spec), "", () -> target, LambdaHandler.METHOD, List.of(), List.of(), ""));
    }

    @Override
    public Registration register(ListenerSpec spec, Object handlers) {
        String place = placeOf(spec);
        List<HandlerMethod> methods =
                ListenerSource.handlersOf(AopUtils.getTargetClass(handlers), new NameResolver(beans, place));
        return register(spec, new ListenerSource(place, "", () -> handlers, null, methods, List.of(), ""));
    }

    private static String placeOf(ListenerSpec spec) {
        return "the registered " + Text.oneLine(spec);
    }

    private Registration register(ListenerSpec spec, ListenerSource source) {
        ListenerDefinition definition = new SpecReader(spec, source, properties).definition();
        listeners.add(definition);
        return new Registration() {
            @Override
            public String id() {
                return definition.settings().id();
            }

            @Override
            public void close() {
                listeners.remove(definition);
            }
        };
    }

    @Override
    public Set<String> ids() {
        return listeners.all().stream()
                .map(listener -> listener.settings().id())
                .collect(Collectors.toCollection(TreeSet::new));
    }

    @Override
    public void pause(String id) {
        listeners.get(id).stop().join();
    }

    @Override
    public void resume(String id) {
        Listeners.awaitStart(listeners.get(id).start());
    }
}
