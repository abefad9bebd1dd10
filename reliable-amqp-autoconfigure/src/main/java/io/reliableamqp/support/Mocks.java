package io.reliableamqp.support;

import java.lang.reflect.Method;

/** Recognizes the Mockito mocks and spies of an application's tests, which must stay as the test made them. */
public final class Mocks {

    private Mocks() {}

    public static boolean isMock(Object bean) {
        try {
            Method mockingDetails = Class.forName(
                            "org.mockito.Mockito", false, bean.getClass().getClassLoader())
                    .getMethod("mockingDetails", Object.class);
            return (Boolean)
                    mockingDetails.getReturnType().getMethod("isMock").invoke(mockingDetails.invoke(null, bean));
        } catch (ReflectiveOperationException e) {
            return false;
        }
    }
}
