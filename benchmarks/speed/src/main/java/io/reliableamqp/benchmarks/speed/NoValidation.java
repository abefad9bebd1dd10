package io.reliableamqp.benchmarks.speed;

import java.lang.reflect.Proxy;
import java.util.Set;
import javax.validation.Configuration;
import javax.validation.Validator;
import javax.validation.ValidatorFactory;
import javax.validation.spi.BootstrapState;
import javax.validation.spi.ConfigurationState;
import javax.validation.spi.ValidationProvider;

/**
 * Finds everything valid. Gruelbox 4.2 checks each entry with a Hibernate Validator that cannot share a class path with
 * Cloud Stream's. Its later versions do without one, and this spares it that cost too.
 */
public final class NoValidation implements ValidationProvider<NoValidation.Everything> {

    /** The steps from the provider to {@code validate}. */
    public interface Everything extends Configuration<Everything>, ValidatorFactory, Validator {}

    private final Everything everything = (Everything) Proxy.newProxyInstance(
            getClass().getClassLoader(),
            new Class<?>[] {Everything.class},
            (proxy, method, arguments) -> method.getReturnType() == Set.class ? Set.of() : proxy);

    @Override
    public Everything createSpecializedConfiguration(BootstrapState state) {
        return everything;
    }

    @Override
    public Everything createGenericConfiguration(BootstrapState state) {
        return everything;
    }

    @Override
    public Everything buildValidatorFactory(ConfigurationState state) {
        return everything;
    }
}
