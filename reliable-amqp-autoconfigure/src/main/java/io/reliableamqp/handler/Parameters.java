package io.reliableamqp.handler;

import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.Channel;
import io.reliableamqp.Acknowledgment;
import io.reliableamqp.DeliveryAttempt;
import io.reliableamqp.support.SetupException;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.core.DefaultParameterNameDiscoverer;
import org.springframework.core.KotlinDetector;
import org.springframework.core.MethodParameter;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.ResolvableType;
import org.springframework.core.annotation.MergedAnnotation;
import org.springframework.core.annotation.MergedAnnotations;
import org.springframework.core.annotation.SynthesizingMethodParameter;
import org.springframework.core.convert.ConversionException;
import org.springframework.core.convert.ConversionService;
import org.springframework.core.convert.TypeDescriptor;
import org.springframework.messaging.handler.annotation.Payload;
import org.springframework.messaging.handler.annotation.support.HeaderMethodArgumentResolver;
import org.springframework.messaging.handler.annotation.support.HeadersMethodArgumentResolver;
import org.springframework.messaging.handler.annotation.support.MethodArgumentNotValidException;
import org.springframework.messaging.support.GenericMessage;
import org.springframework.util.ClassUtils;
import org.springframework.validation.BeanPropertyBindingResult;
import org.springframework.validation.BindingResult;
import org.springframework.validation.ValidationUtils;
import org.springframework.validation.Validator;
import org.springframework.validation.annotation.ValidationAnnotationUtils;

/** Makes a listener method's arguments. The payload is read only if a parameter asks for it. */
final class Parameters {

    private static final ConversionService CONVERSIONS = new ExactConversions();

    /** Stands for the {@link Acknowledgment} until the attempt exists. */
    static final Object ACKNOWLEDGMENT = new Object();

    /** Likewise, for the {@link DeliveryAttempt}. */
    static final Object ATTEMPT = new Object();

    private interface Resolver {
        @Nullable
        Object resolve(Invocation message) throws Exception;
    }

    private final ListenerSettings settings;
    private final HandlerContext context;
    private final List<Resolver> resolvers = new ArrayList<>();
    private @Nullable ResolvableType payloadType;
    private boolean acknowledges;

    Parameters(ListenerSettings settings, Method method, ResolvableType owner, HandlerContext context) {
        this.settings = settings;
        this.context = context;
        // The last parameter of a suspend function is its continuation.
        int count = method.getParameterCount() - (KotlinDetector.isSuspendingFunction(method) ? 1 : 0);
        List<Class<?>> types = IntStream.range(0, count)
                .<Class<?>>mapToObj(i -> ResolvableType.forMethodParameter(new MethodParameter(method, i), owner)
                        .toClass())
                .filter(type -> type != DeliveryAttempt.class)
                .toList();
        if (settings.batchSize() > 0 && !types.equals(List.of(List.class))) {
            throw refusal(
                    "batchSize, so its method must take one List and nothing else but a DeliveryAttempt, not even an Acknowledgment",
                    "Take a List of payloads, or of messages if you need their headers.");
        }
        for (int i = 0; i < count; i++) {
            MethodParameter parameter = new SynthesizingMethodParameter(method, i).withContainingClass(owner.toClass());
            parameter.initParameterNameDiscovery(new DefaultParameterNameDiscoverer());
            ResolvableType type = ResolvableType.forMethodParameter(parameter, owner);
            resolvers.add(
                    type.toClass() == DeliveryAttempt.class
                            ? message -> ATTEMPT
                            : resolver(parameter, settings.batchSize() > 0 ? type.getGeneric() : type));
        }
    }

    private Resolver resolver(MethodParameter parameter, ResolvableType type) {
        Class<?> raw = type.toClass();
        var header = new HeaderMethodArgumentResolver(CONVERSIONS, context.beans()) {
            @Override
            protected @Nullable Object resolveArgumentInternal(
                    MethodParameter nested, org.springframework.messaging.Message<?> message, String name)
                    throws Exception {
                Object sent = super.resolveArgumentInternal(nested, message, name);
                ExactConversions.refuseSplit(sent, raw == Optional.class ? type.getGeneric() : type);
                return sent;
            }
        };
        if (header.supportsParameter(parameter)) {
            TypeDescriptor declared = new TypeDescriptor(parameter);
            return message -> {
                try {
                    Object value = header.resolveArgument(parameter, new GenericMessage<>("", message.sentHeaders()));
                    // Spring takes any list for a List<String>, whatever it holds.
                    return value instanceof Collection || value instanceof Map
                            ? CONVERSIONS.convert(value, declared)
                            : value;
                } catch (ConversionException | MessageConversionException e) {
                    throw misfit("The header for parameter '" + parameter.getParameterName() + "'", type, e);
                }
            };
        }
        var headers = new HeadersMethodArgumentResolver();
        if (headers.supportsParameter(parameter)) {
            if (raw == Map.class && type.getGeneric(1).toClass() == String.class) {
                return message -> HeaderValues.asStrings(message.sentHeaders());
            }
            return raw == Map.class
                    ? Invocation::sentHeaders
                    : message -> headers.resolveArgument(parameter, new GenericMessage<>("", message.headers()));
        }
        if (Channel.class.isAssignableFrom(raw)) {
            throw refusal(
                    "a Channel parameter, on which an ack could cover or repeat another message's",
                    "Take an Acknowledgment instead, or return to acknowledge.");
        }
        if (raw == Acknowledgment.class) {
            acknowledges = true;
            return message -> ACKNOWLEDGMENT;
        }
        if (raw == Message.class) {
            return Invocation::message;
        }
        if (raw == MessageProperties.class) {
            return message -> message.message().getMessageProperties();
        }
        if (raw == org.springframework.messaging.Message.class) {
            Resolver payload = payload(parameter, type.getGeneric(), true);
            return message -> new GenericMessage<>(requireNonNull(payload.resolve(message)), message.headers());
        }
        if (raw == Optional.class) {
            Resolver payload = payload(parameter, type.getGeneric(), false);
            return message -> Optional.ofNullable(payload.resolve(message));
        }
        Payload annotation = parameter.getParameterAnnotation(Payload.class);
        return payload(parameter, type, annotation == null || annotation.required());
    }

    private Resolver payload(MethodParameter parameter, ResolvableType type, boolean required) {
        boolean any = type.toClass() == Object.class;
        MergedAnnotation<Payload> marked =
                MergedAnnotations.from(parameter.getParameterAnnotations()).get(Payload.class);
        if (marked.isPresent() && !marked.getString("expression").isEmpty()) {
            throw refusal(
                    "@Payload with an expression", "Take the whole payload, as a type that has the part you need.");
        }
        if (type.hasGenerics() && Stages.isUnfinished(type.toClass())) {
            throw refusal(
                    "a " + type.toClass().getSimpleName() + " parameter",
                    "Take the payload itself: it has arrived when the method is called.");
        }
        if (payloadType != null
                && !any
                && payloadType.toClass() != Object.class
                && !type.isAssignableFrom(payloadType)) {
            throw refusal(
                    "two parameters that would both be the payload", "Mark the other with @Header, or remove it.");
        }
        if (payloadType == null || payloadType.toClass() == Object.class) {
            payloadType = any ? ResolvableType.forClass(Object.class) : DeclaredTypes.resolve(type);
        }
        Consumer<Object> validation = validation(parameter);
        return message -> {
            Object payload = !required && message.received().body().length == 0 ? null : message.payload();
            if (payload != null) {
                validation.accept(payload);
            } else if (required) {
                throw new MessageConversionException("The body is null. To accept that, take an Optional.");
            }
            return payload;
        };
    }

    private Consumer<Object> validation(MethodParameter parameter) {
        Object[] hints = Arrays.stream(parameter.getParameterAnnotations())
                .map(ValidationAnnotationUtils::determineValidationHints)
                .filter(Objects::nonNull)
                .findFirst()
                .orElse(null);
        if (hints == null) {
            return payload -> {};
        }
        Validator validator = context.validator().get();
        if (validator == null) {
            throw refusal(
                    "a payload to validate, and the application has no Validator",
                    "Add spring-boot-starter-validation.");
        }
        return payload -> {
            BindingResult errors = new BeanPropertyBindingResult(payload, "payload");
            ValidationUtils.invokeValidator(validator, payload, errors, hints);
            if (errors.hasErrors()) {
                throw new MethodArgumentNotValidException(new GenericMessage<>(""), parameter, errors);
            }
        };
    }

    /** Object if the method takes no payload. */
    ResolvableType payloadType() {
        return payloadType != null ? payloadType : ResolvableType.forClass(Object.class);
    }

    @Nullable
    Object readPayload(Message message) {
        ResolvableType type = payloadType();
        Object payload = context.conversion().read(message, type);
        if (payload == null || ClassUtils.isAssignableValue(type.toClass(), payload)) {
            return payload;
        }
        ExactConversions.refuseSplit(payload, type);
        try {
            return CONVERSIONS.convert(payload, type.toClass());
        } catch (ConversionException e) {
            throw misfit("The body, a " + payload.getClass().getName() + ",", type, e);
        }
    }

    private static MessageConversionException misfit(String what, ResolvableType type, RuntimeException failure) {
        Throwable cause = NestedExceptionUtils.getMostSpecificCause(failure);
        String remedy = cause instanceof MessageConversionException
                ? ""
                : ". Correct the sender, or declare the type that it sends.";
        return new MessageConversionException(
                what + " does not fit " + type + ": " + cause.getMessage() + remedy, failure);
    }

    /** For a batch, the argument in the list's place is this message's item. */
    @Nullable
    Object[] resolve(Invocation message) throws Exception {
        @Nullable Object[] arguments = new Object[resolvers.size()];
        for (int i = 0; i < arguments.length; i++) {
            arguments[i] = resolvers.get(i).resolve(message);
        }
        return arguments;
    }

    boolean acknowledges() {
        return acknowledges;
    }

    private SetupException refusal(String what, String remedy) {
        return ListenerSettings.refusal(settings.id(), what, remedy);
    }
}
